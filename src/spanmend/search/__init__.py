"""The span search, over the Environment and Proposer protocols alone."""
