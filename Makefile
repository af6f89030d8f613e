EXTENSION = pg_loadguard
VERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(EXTENSION).control)
PG_CONFIG ?= pg_config

MODULE_big = $(EXTENSION)
SOURCES := $(sort $(wildcard src/*.cpp src/*/*.cpp))
OBJS = $(SOURCES:.cpp=.o)

# Each folder declares its SQL objects beside its C++: its tables first, then the rest by name.
SQL_FOLDERS = pg checksum registry log keyed psa load steer worker
SQL_PARTS := $(foreach folder,$(SQL_FOLDERS),$(wildcard src/$(folder)/tables.sql) \
	$(filter-out %/tables.sql,$(sort $(wildcard src/$(folder)/*.sql))))
DATA_built = $(EXTENSION)--$(VERSION).sql

REGRESS := $(sort $(basename $(notdir $(wildcard sql/*.sql))))
REGRESS_OPTS = --load-extension=$(EXTENSION) --encoding=UTF8 --no-locale

PG_CPPFLAGS = -Isrc
PG_CXXFLAGS = -std=c++17 -Wall -Wextra -Wno-unused-parameter -fvisibility=hidden -MMD -MP
SHLIB_LINK = -lstdc++
EXTRA_CLEAN = $(OBJS:.o=.d)

# JIT bitcode would need clang, and nothing here gains from being inlined into a query.
override with_llvm = no
include $(shell $(PG_CONFIG) --pgxs)

$(DATA_built): $(SQL_PARTS)
	cat $^ > $@

-include $(OBJS:.o=.d)
