"""Running on AWS Lambda: the streaming loop, the buffered handler, the secret and telemetry."""
