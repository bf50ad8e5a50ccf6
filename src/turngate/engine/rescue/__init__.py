"""What follows a provider's refusal. `attempts` is the state machine that everything drives, and the place to start."""
