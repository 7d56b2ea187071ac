"""The one search engine: protocols, strategies, the judge, summaries and the church window."""
