"""The sizing rules in simulation: beside tuned baselines, and the tool that fits their constants."""
