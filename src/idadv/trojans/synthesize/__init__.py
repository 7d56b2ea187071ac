"""Rediscover triggers by feature synthesis, and have an encoder or people judge the pictures."""
