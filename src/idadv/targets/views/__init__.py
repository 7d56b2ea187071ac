"""Novel views, synthesised from photographs."""
