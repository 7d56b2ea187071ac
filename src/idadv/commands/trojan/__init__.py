"""The commands of the trojan benchmark."""
