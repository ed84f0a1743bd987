"""What generate.py and chat_service.py share: a language model from its GGUF file, on gpulane's kernels."""
