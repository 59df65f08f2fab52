"""What is done for one case, stage by stage, for each flow."""
