"""The trojan benchmark: implant known bugs, then see which tools find them."""
