"""What a risk and a map share: the model under test, its verdicts on fresh draws, and the job that stores them."""
