EXTENSION = pg_loadguard
# Not VERSION: PGXS sets that to the server's.
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" $(EXTENSION).control)
PG_CONFIG ?= pg_config

MODULE_big = $(EXTENSION)
# Each folder is compiled as one unit: reading the headers once a file would take most of the time.
SOURCES := $(sort $(wildcard src/*/*.cpp))
UNITS := $(patsubst src/%/,.build/%.cpp,$(sort $(dir $(SOURCES))))
OBJS = src/module.o $(UNITS:.cpp=.o)

# Each folder declares its SQL objects beside its C++: first the tables, which the rest refer to.
SQL_FOLDERS = checksum catalog source load ddl commands upgrade citus scheduler comments
SQL_TABLES := $(wildcard src/pg/schema.sql src/catalog/registry.sql src/catalog/log.sql src/scheduler/jobs.sql)
SQL_PARTS := $(SQL_TABLES) \
	$(filter-out $(SQL_TABLES),$(foreach folder,$(SQL_FOLDERS),$(sort $(wildcard src/$(folder)/*.sql))))
DATA_built = $(EXTENSION)--$(EXTVERSION).sql
DATA = $(sort $(wildcard updates/$(EXTENSION)--*--*.sql))

TEST_DATABASE_OPTS = --load-extension=$(EXTENSION) --encoding=UTF8 --no-locale
REGRESS := $(sort $(basename $(notdir $(wildcard sql/*.sql))))
REGRESS_OPTS = $(TEST_DATABASE_OPTS)
ISOLATION := $(sort $(basename $(notdir $(wildcard test/isolation/specs/*.spec))))
ISOLATION_OPTS = $(TEST_DATABASE_OPTS) --inputdir=test/isolation

# The server's headers count as system headers, so that warnings are about this source alone.
PG_CPPFLAGS = -Isrc -isystem $(shell $(PG_CONFIG) --includedir-server) -idirafter .build
# PostgreSQL 15 leaves this empty, which would hide the entry points along with everything else.
PG_CPPFLAGS += '-DPGDLLEXPORT=__attribute__((visibility("default")))'
PG_CXXFLAGS = -std=c++17 -O2 -Wall -Wextra -Wno-unused-parameter -fvisibility=hidden -MMD -MP
PG_CXXFLAGS += $(if $(WERROR),-Werror)
PG_CXXFLAGS += $(if $(UNOPTIMIZED),-O0 -g0)
PG_CXXFLAGS += $(if $(ASSERTIONS),-DLOADGUARD_ASSERTIONS)
PG_CXXFLAGS += $(if $(SANITIZE),$(SANITIZER_FLAGS))
SANITIZER_FLAGS = -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# glibc has iconv built in. GNU libiconv, which conda-forge's servers bring, is a library of its own.
SEPARATE_ICONV = $(shell $(CXX) $(CPPFLAGS) -E -dM -include iconv.h -x c++ /dev/null | grep _LIBICONV_VERSION)
SHLIB_LINK = -lz $(if $(SEPARATE_ICONV),-liconv)
EXTRA_CLEAN = src/module.d .build

# JIT bitcode would need clang, and nothing here gains from being inlined into a query.
override with_llvm = no

# These targets install what they lack, PGXS included, so they must run without it.
STANDALONE = demo test test-asserts test-citus test-sanitize test-packages bench bench-citus lint format dist deb

ifneq ($(filter-out $(STANDALONE),$(or $(MAKECMDGOALS),all)),)
PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error PGXS not found: install PostgreSQL's server development files, or set PG_CONFIG)
endif
include $(PGXS)

# A server built elsewhere, such as conda-forge's, can name a compiler that is not here.
ifeq ($(shell command -v $(firstword $(CXX))),)
CXX = c++
endif
# That compiler's flags can include one that GCC refuses for C++ before version 13.
override CXXFLAGS := $(filter-out -fexcess-precision=%,$(CXXFLAGS))
override CXX := $(strip $(CXX_LAUNCHER) $(CXX))
# Link as C++, for its runtime library.
override COMPILER = $(CXX) $(CXXFLAGS)

$(DATA_built): $(SQL_PARTS)
	cat $^ > $@

$(UNITS): .build/%.cpp: src/%
	mkdir -p $(@D) && printf '#include "%s"\n' $(patsubst src/%,%,$(filter $</%,$(SOURCES))) > $@

# The headers of a server built against a glibc before 2.26 ask for this one, which has since gone.
$(OBJS): | .build/xlocale.h
.build/xlocale.h:
	mkdir -p $(@D) && echo '#include <locale.h>' > $@

# One target a unit, so that make -j runs them side by side.
TIDY = $(OBJS:.o=.tidy)
.PHONY: tidy $(TIDY)
tidy: $(TIDY)
$(TIDY): %.tidy: %.cpp | .build/xlocale.h
	clang-tidy --quiet $< -- -std=c++17 -fno-caret-diagnostics $(CPPFLAGS)

-include $(OBJS:.o=.d)
endif

.PHONY: $(STANDALONE)

test:
	@test/scratch once test $(ONLY)

test-citus:
	@test/citus/if-installed test pytest citus $(ARGS)

test-asserts:
	@ASSERTIONS=1 test/scratch once test $(ONLY)

test-sanitize:
	@SANITIZE=1 ASSERTIONS=1 test/scratch once test $(ONLY)

test-packages:
	@test/packaging/run

demo:
	@test/scratch once run test/demo/run

bench:
	@test/scratch once run test/bench/run bench $(ARGS)

bench-citus:
	@test/citus/if-installed run test/bench/run bench.citus $(ARGS)

lint:
	@test/scripts/lint

format:
	@test/scripts/lint --format

dist deb:
	@test/packaging/build $@ dist
