"""What a model's chat template says about how it calls tools and thinks."""
