"""The certificate's records. Their fields are its JSON."""
