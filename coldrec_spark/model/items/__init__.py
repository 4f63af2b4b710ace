"""The item job: which new items belong beside this item?"""
