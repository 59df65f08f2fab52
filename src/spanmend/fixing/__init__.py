"""The fix loop: a model proposes, the sandbox answers, and the model tries again."""
