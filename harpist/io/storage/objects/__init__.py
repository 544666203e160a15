"""Object stores, reached through fsspec: S3, Google Cloud Storage and Azure Blob Storage."""
