"""The trojan benchmark: plant known bugs in a model, then see which tools find them."""
