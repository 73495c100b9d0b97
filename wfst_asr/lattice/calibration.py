WEIGHTS = {
    "characters": {"flat_odds": 1.0},
    "pieces": {"flat_odds": 1.0},
    "hmm": {"flat_odds": 1.0},
    "imported": {"flat_odds": 1.0},
    "characters grammar": {"flat_odds": 1.0},
    "pieces grammar": {"flat_odds": 1.0},
    "hmm grammar": {"flat_odds": 1.0},
}
