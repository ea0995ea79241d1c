"""The model of a real consumer group: each partition has one consumer, and the assignor says which."""
