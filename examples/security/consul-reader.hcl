# status, why, history, plan, `config show` and backup. Also another region's `status --all-regions`.
key_prefix "tidegate/" { policy = "read" }
