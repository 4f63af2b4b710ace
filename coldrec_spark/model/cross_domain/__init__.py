"""The cross-domain job: what will this user, new to a domain, like there?"""
