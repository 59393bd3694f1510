$(eval $(call program,alcove-share,$(wildcard dom0-agent/share/*.c),-lseccomp))
