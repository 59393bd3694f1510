"""What the tests of images share: made-up images, a store to put them in, and registries."""
