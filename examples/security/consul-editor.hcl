# `tidegate config set`, edit, apply and rollback.
key_prefix "tidegate/"           { policy = "read" }
key        "tidegate/thresholds" { policy = "write" }
key_prefix "tidegate/history/"   { policy = "write" }
