"""The toolkit that every report is made with: a page, its tables, and one style of plot."""
