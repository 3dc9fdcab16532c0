"""Start or join Ray; submit and follow jobs."""
