"""The interface of the benchmark's original tool: its flags, files, networks and plug-ins."""
