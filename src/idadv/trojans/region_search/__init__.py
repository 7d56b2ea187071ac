"""Rediscover viewpoint and lighting trojans by search."""
