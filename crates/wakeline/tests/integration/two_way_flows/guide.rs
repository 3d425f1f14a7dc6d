//! The guide's own SQL, model and commands.

use super::*;

#[test]
fn the_guide_ends_as_it_says() {
    let (london, paris) = (Engine::POSTGRES.database(), Engine::MARIADB.database());
    Guide::walk_through(PROGRAM, "docs/two-way.md")
        .server("postgres://wakeline@london/shop", &london)
        .server("mysql://wakeline@paris/boutique", &paris)
        .play();
    // The loser's price, restored, with both sites' sales.
    assert_eq!(london.text("SELECT price || ' ' || stock FROM products WHERE sku = 1"), "35.00 5");
    assert_eq!(paris.text("SELECT concat(prix, ' ', quantite) FROM produits WHERE ref = 1"), "35.00 5");
}
