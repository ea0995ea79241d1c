# pause, resume, pin, drain, move and release.
key_prefix "tidegate/"            { policy = "read" }
key        "tidegate/overrides"   { policy = "write" }
key_prefix "tidegate/log/orders/" { policy = "write" }
