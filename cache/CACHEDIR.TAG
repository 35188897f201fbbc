Signature: 8a477f597d28d172789f06886806bc55
# This folder is a koopflow cache. Backup tools may skip it.
