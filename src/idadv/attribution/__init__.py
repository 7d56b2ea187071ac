"""Attribution methods, and how their maps are scored. A method never sees a trigger's mask."""
