"""`make drill`: the whole system under steady load, while its parts are killed and frozen."""
