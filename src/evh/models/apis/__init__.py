"""The vendors' formats: each module writes one API's requests and reads its replies. Start with `base`."""
