"""The intermediate representation (IR): the one form into which every model format is translated."""
