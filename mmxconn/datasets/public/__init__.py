"""The public datasets, read as they are downloaded."""
