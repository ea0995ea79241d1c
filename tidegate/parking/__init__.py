"""Events that failed: their files, their replay and their clean-up."""
