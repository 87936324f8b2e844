serrate_add_library(SerrateCheck
  SOURCES
    InputRoles.cpp
    SeededInputs.cpp
  LINK SerrateExecution)
