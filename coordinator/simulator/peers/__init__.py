"""The sizing rules of the usual autoscalers, restated for the queue model. These are not the products."""
