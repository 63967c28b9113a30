"""Upper ends that are measured on runs of a batched agent."""
