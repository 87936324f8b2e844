serrate_add_library(SerrateAnalysis
  SOURCES
    Contraction.cpp
    Formula.cpp
    GemmPlan.cpp
    IndexExpression.cpp
    Interval.cpp
    JaggedCuts.cpp
    Lifetimes.cpp
    LinalgBody.cpp
    PerDevice.cpp
    Selection.cpp
    SizeAnalysis.cpp
    SizeRelations.cpp
    Storage.cpp
    StorageOfOps.cpp
    Tally.cpp
  LINK SerrateSharding)
