# `tidegate run`, and `tidegate restore`. Replace tidegate/ with your consul.prefix, in every policy.
key_prefix "tidegate/" { policy = "write" }

# For the leader's lock. Consul names sessions by node, so you can narrow this to the Consul agents in use.
session_prefix "" { policy = "write" }
