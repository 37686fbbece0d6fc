"""From the logits to a reply."""
