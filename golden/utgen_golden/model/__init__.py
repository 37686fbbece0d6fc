"""What a model is: its options, its tensors and its symbols."""
