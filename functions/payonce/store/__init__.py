"""DynamoDB and S3: how things are kept. docs/architecture.md describes the layout."""
