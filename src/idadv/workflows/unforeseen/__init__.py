"""The ImageNet-UA benchmark: accuracy under adversaries that no defence foresaw."""
