"""The Python API: a function for each command. Only here are steps chained."""
