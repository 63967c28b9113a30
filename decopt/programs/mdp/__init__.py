"""Programs whose decisions are the policies of an MDP."""
