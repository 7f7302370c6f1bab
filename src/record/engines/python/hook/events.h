/* The two ways in which CPython reports calls. */
#pragma once

/* From 3.12 on: sys.monitoring, which covers every thread and can be shared. */
void monitoring_start(void);

/* Before that: a profile function for each thread, kept in place by watching audit events. */
void profile_start(void);
void profile_audit(const char *event);
