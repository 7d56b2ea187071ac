"""Tools that must rediscover a trigger from the model alone, and the judging of what they show."""
