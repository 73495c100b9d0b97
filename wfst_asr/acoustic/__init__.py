"""From audio to features to scores."""
