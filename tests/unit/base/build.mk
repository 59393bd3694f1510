$(eval $(call unit_test,spawn,tests/unit/base/test_spawn.c))
