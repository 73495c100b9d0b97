"""What a subcommand does to each utterance, in the form that `batch.run` takes."""
